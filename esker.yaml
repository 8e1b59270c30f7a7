# yaml-language-server: $schema=schemas/project.json
esker: 1
owner: example
owners:
  example: {name: Example publisher, email: data@example.org}
  field-team: {name: Made-up team that runs the gauges, email: field@example.org}
  analysis-team: {name: Made-up team that reports on them, email: analysis@example.org}
hub: hub
heartbeat: true
vars:
  first_year: 1990
