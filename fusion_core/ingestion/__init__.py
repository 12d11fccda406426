"""Discovery, conversion, validation and labeling of shots."""
