"""Effects that really happen: provider SDKs, real tools and the clock."""
