# yaml-language-server: $schema=schemas/project.json
esker: 1

# The handle that your datasets are published under.
owner: {{ owner }}

# A folder, to begin with. To share, use a bucket (s3://...) or a hub server (https://...).
hub: hub
