"""The one DCA loop, which both the starts and `solve` run."""
