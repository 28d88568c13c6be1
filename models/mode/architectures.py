"""The networks by name, and from a bundle."""

from boundfor.messages.errors import BoundforError
from boundfor.models.bundle import Arrays, Bundle
from boundfor.models.mode.gru import WIDTH, Gru
from boundfor.models.mode.mpa_ndf import MpaNdf
from boundfor.models.mode.network import Batch, Network
from boundfor.models.mode.steadying import averaged
from boundfor.models.mode.stretches import MODES
from boundfor.models.serving import Floats
from boundfor.models.weights import restore

ARCHITECTURES: dict[str, type[Network]] = {"gru": Gru, "mpa-ndf": MpaNdf}
REVISION = 2  # in the manifest. Release 0.1 wrote none


class _FirstGru(Gru):
    """The GRU of revision 1. It has no worths, and knows nothing of earlier trips."""

    step_s = 5
    memory = WIDTH + 2 * len(MODES)
    recalls = False

    def __init__(self, tables: Arrays) -> None:
        super().__init__(tables)
        del self.passings, self.habits, self.worth

    begin = Network.begin

    def follow(self, batch: Batch, memory: Floats) -> Floats:
        states = self.read_on(self.inputs(batch.samples, batch.new), batch.waves, memory)
        chances = self.now(states).softmax(1).numpy()
        return averaged(chances, batch, memory[:, WIDTH:], least=2)


class _FirstMpaNdf(MpaNdf):
    """The MPA-NDF of revision 1, which was trained on smoothed speeds."""

    smoothed = True


_REVISIONS: dict[int, dict[str, type[Network]]] = {
    1: {"gru": _FirstGru, "mpa-ndf": _FirstMpaNdf},
    REVISION: ARCHITECTURES,
}


def network_of(bundle: Bundle) -> Network:
    architectures = _REVISIONS.get(bundle.manifest.get("revision", 1), {})
    kind = architectures.get(bundle.manifest["recipe"]["arch"])
    if kind is None:
        raise BoundforError(f"the bundle {bundle.path} is from a later boundfor: upgrade this one")
    network = kind(bundle.part("tables"))
    restore(network, bundle)
    return network
