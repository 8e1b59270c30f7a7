"""What Alembic runs to apply the revisions."""

from alembic import context

from esker.runs.state.tables import VERSION_TABLE

context.configure(context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
