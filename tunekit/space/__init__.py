"""Lists a problem's legal configurations, and plans the launch of each."""
