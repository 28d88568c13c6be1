"""Real Kafka nodes that a test can stop, kill and start again."""

from contextlib import ExitStack

from boundfor.stream.local.broker import HOST, Node
from boundfor.stream.local.processes import free_port

CLUSTER_ID = "Ym91bmRmb3ItY2x1c3Rlcg"


class Cluster(ExitStack):
    def __init__(self, folder, size):
        super().__init__()
        ports = {number: (free_port(), free_port()) for number in range(1, size + 1)}
        shared = {
            "controller.quorum.voters": ",".join(f"{n}@{HOST}:{controller}" for n, (_, controller) in ports.items()),
            "offsets.topic.replication.factor": size,
            "transaction.state.log.replication.factor": size,
            "transaction.state.log.min.isr": size // 2 + 1,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.backoff.ms": 1000,
        }
        self.brokers = ",".join(f"{HOST}:{port}" for port, _ in ports.values())
        self.nodes, self.processes = {}, {}
        for number, (port, controller) in ports.items():
            own = {"node.id": number, "listeners": f"PLAINTEXT://{HOST}:{port},CONTROLLER://{HOST}:{controller}"}
            self.nodes[number] = Node(folder / f"kafka-{number}", port, shared | own)

    def __enter__(self):
        self.start(*self.nodes)
        return self

    def __exit__(self, *details):
        self.kill(*self.processes)  # a clean stop would wait for a quorum that is going too
        return super().__exit__(*details)

    def start(self, *numbers):
        for number in numbers:
            self.processes[number] = self.enter_context(self.nodes[number].launch(CLUSTER_ID))
        for number in numbers:
            self.nodes[number].wait_until_ready(self.processes[number])

    def kill(self, *numbers):
        for number in numbers:
            self.processes[number].kill()
            self.processes[number].wait()

    def stop(self, number):
        self.processes[number].terminate()
        self.processes[number].wait(60)
