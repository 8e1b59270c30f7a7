"""A push (push.py), and what it is made of: options, inputs, the build, outputs and a release's artifacts."""
