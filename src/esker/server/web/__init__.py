"""The hub server over HTTP. Only this package needs the `hub` extra."""
