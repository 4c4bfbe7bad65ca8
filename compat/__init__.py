"""Today's code against each release: its programs keep working, and what it stored opens.

To add a release, append it to `releases.COMMITS`, and give it as `since` to the samples, programs
and experiments for what it newly offers. Older releases import those files too, so a new name may
be used only inside a function.
"""
