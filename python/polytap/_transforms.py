"""The switch for Winograd and overlap-save."""

allowed = True


def allow_transforms(allow: bool, /) -> bool:
    """Whether convolutions on a CPU may use Winograd and overlap-save. Returns the earlier setting.

    They are on by default, for frozen weights, networks and the gradients of inputs. Their error is
    within float32's bound, but is shared by the outputs of a tile. The setting holds for all
    threads, from the next call.
    """
    global allowed
    if not isinstance(allow, bool):
        raise TypeError(f"allow_transforms() takes True or False, not {allow!r}")
    earlier, allowed = allowed, allow
    return earlier
