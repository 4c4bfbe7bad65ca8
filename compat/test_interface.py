import pytest

from compat import flags, interface
from compat.releases import COMMITS

pytestmark = pytest.mark.parametrize("commit", COMMITS)


def test_names_methods_and_arguments_remain(release):
    broken = list(interface.breaks(release.recorded("interface")))
    assert not broken, "\n".join(broken)


def test_commands_and_flags_remain(release):
    broken = list(flags.breaks(release.recorded("flags")))
    assert not broken, "\n".join(broken)
