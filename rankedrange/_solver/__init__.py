"""The DCA loop, its starts and its endings."""
