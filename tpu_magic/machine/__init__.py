"""The only reader of /sys, /dev, variables and package metadata. It never imports a framework."""
