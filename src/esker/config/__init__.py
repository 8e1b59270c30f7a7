"""What users write: YAML with positions, project and pipeline models, templating, cadence, credentials."""
