"""Mixed precision: products in a half type, and the rest in float32."""

from minifw.amp.autocast_mode import autocast, custom_bwd, custom_fwd, is_autocast_available
from minifw.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]
