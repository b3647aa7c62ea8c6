"""What a recording shows about its true motion, as residuals."""
