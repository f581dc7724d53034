"""Jobs run as for a user without PyTorch. tensorboardX would otherwise import it, which takes seconds."""

raise ModuleNotFoundError("No module named 'torch'", name="torch")
