"""The DCA loop, its starts and endings, its results, and studies of many solves."""
