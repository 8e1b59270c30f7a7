"""What all formats with rows and columns share: the header, skipped rows, the footer and totals."""
