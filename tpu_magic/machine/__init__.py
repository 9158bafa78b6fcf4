"""The only reader of /sys, /dev and package metadata. It never imports a framework."""
