"""Every feature through every interface, beside its fastest peer."""
