"""tensorpod's generator: YAML, then a frozen model, then names and types, then templates.

It never imports torch. Its interface is the `tensorpod` command; these modules are not public.
"""
