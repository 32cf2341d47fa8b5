"""Problems as users state them: formulas, fields, files and the gallery."""
