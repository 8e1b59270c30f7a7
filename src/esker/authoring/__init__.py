"""Help for a pipeline's author: new, capture, preview, validate and doctor."""
