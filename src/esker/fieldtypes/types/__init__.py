"""The field types. A method imports pyarrow when it is called, so that reading a pipeline stays quick."""
