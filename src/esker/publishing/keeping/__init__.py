"""`keep_source`: what a push stores beside a release, so that `reproduce` can build it again."""
