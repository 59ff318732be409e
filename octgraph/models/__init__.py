"""Layer, disc and vessel models: thin `nn.Module`s over the methods, and how they are saved."""
