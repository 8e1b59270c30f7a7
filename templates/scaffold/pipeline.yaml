{% if schema %}
# yaml-language-server: $schema={{ schema }}
{% endif %}
# Drafted from all {{ "{:,}".format(draft.rows) }} records of the source. Read it over before the first push:
# after that, a change that takes something away from readers needs a new major version.
id: {{ draft.id }}
schema_version: 1.0.0
# title: A short name for people
# description: What the data is, and what one row stands for.
# license: CC-BY-4.0
# cadence: daily

# Fail, and not only warn, when the rows may be wrong.
strict: true

source:
{% for name, value in draft.source.items() %}
  {{ name }}: {{ yaml(value) }}
{% endfor %}
{% if unpivot %}
  # This table is wide. For one row per cell, use the next line, and replace the fields
  # of those columns with two: {{ unpivot.name }} and value. Then add {{ unpivot.name }} to the key and capture new fixtures.
  # unpivot: {{ yaml(unpivot) }}
{% endif %}

{% if draft.key %}
# Unique in today's data. Keep it only if it will always be.
key: {{ yaml(draft.key) }}
{% else %}
# No key was found. With one, duplicates are refused and releases can be compared row by row.
# key: [...]
{% endif %}

# A field is never null unless it says required: false.
fields:
{% for name, field in draft.fields.items() %}
{% if field.remark %}
  # {{ field.remark.split() | join(" ") }}
{% endif %}
  {{ yaml(name) }}: {{ yaml(field.keys) }}
{% endfor %}
