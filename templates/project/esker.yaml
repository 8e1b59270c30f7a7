# yaml-language-server: $schema=schemas/project.json
esker: 1

# The handle that your datasets are published under.
owner: {{ owner }}

# A folder, to begin with. To share, use a bucket (s3://...) or a hub server (https://...).
hub: hub

# Each push leaves its time on the hub, so that `tick --push` knows what is due on a CI machine that starts empty.
heartbeat: true
