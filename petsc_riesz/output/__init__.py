"""What a run leaves behind: fields, pictures, checkpoints and reports."""
