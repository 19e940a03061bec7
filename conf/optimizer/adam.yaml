# Adam.
name: adam
_target_: torch.optim.Adam
