"""The documents of a published dataset: schemas, compatibility, references, manifests, log and lineage. No I/O."""
