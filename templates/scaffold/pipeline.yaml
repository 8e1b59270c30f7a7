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
{% if draft.accept %}
# The file's other tables are left out on purpose.
accept: {{ yaml(draft.accept) }}
{% endif %}

{% if draft.inputs is defined %}
sources:
{% for name, id in draft.inputs.items() %}
  {{ yaml(name) }}: {pipeline: {{ yaml(id) }}}
{% endfor %}
query_file: {{ yaml(draft.query_file) }}
{% else %}
source:
{% for name, value in draft.source.items() %}
{% if name == "data_until" %}
  # The data ends before the first row whose first cell fits one of these. Delete any that a record might fit.
  data_until:
{% for pattern in value %}
    - {{ yaml(pattern).ljust(26) }}  # {{ meanings.get(pattern, "a row that follows today's data") }}
{% endfor %}
{% else %}
  {{ name }}: {{ yaml(value) }}
{% endif %}
{% endfor %}
{% endif %}
{% if draft.where %}

where: {{ yaml(draft.where) }}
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
