"""Alembic runs this, inside the transaction that ``upgrade_schema``'s caller has opened."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
