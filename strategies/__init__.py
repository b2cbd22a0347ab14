"""Search strategies. They import only `tunekit.plugin`, and are found through entry points."""
