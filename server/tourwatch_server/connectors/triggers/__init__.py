"""HTTP triggers: requests that switch a VMS's alarm for a camera on and off. docs/vms/triggers.md describes them."""
