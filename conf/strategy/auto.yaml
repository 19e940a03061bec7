# single on one device, ddp on several.
name: auto
