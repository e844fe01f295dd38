"""The probes of --heap on the oldest kernel with BPF, from within the service's own sandbox."""

from harness import Workload, wait_until


def test_allocations_are_probed_and_the_probes_end_with_the_session(service):
    with Workload("leaky") as workload, Workload("leaky") as bystander:
        reply = service.json("attach", workload.pid, "--heap", "--max-slowdown", 10000, "-F", 19)
        session = reply["session"]["name"]

        def held():
            return {row["sym"]: row["self"] for row in service.rows(session, "--heap")}

        wait_until(lambda: workload.ask("threads") and "in_thread" in held(), "the probes are on")
        kept = int(workload.ask("forms"))
        assert sum(size for name, size in held().items() if name.startswith("by_")) == kept
        service.assert_whole(session, "_start", "main", "by_malloc", options=["--heap"])
        assert (workload.ask("probed"), bystander.ask("probed")) == ("1", "0")
        service.perfctl("stop", session)
        wait_until(lambda: workload.ask("probed") == "0", "the probes are off")
