"""What a dataset promises: fields, schema forms, compatibility, references, manifests, lineage. Pure."""
