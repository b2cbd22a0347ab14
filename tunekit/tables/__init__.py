"""Tables store trials and winners."""
