# yaml-language-server: $schema=schemas/project.json
esker: 1
owner: example
owners:
  example: {name: Example publisher, email: data@example.org}
hub: hub
