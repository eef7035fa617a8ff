"""Builds every part of the server, hands each what it needs, and takes the steps that follow from each change.

A record changes only through `update` of its table, which saves it and marks it as changed. Before each commit,
`settle` shows the changed records to the parts that derive something from them. At the start all records count as
changed, so the same code builds that picture after a restart.
"""

import math
from pathlib import Path

from .access import certificate
from .access.authenticator import Authenticator
from .access.browsers import Browsers
from .access.credentials import Credentials
from .access.routes import AccessRoutes
from .access.tokens import Tokens
from .checkpoints.admission import CheckpointAdmission
from .checkpoints.cleanup import Cleanup
from .checkpoints.departures import Departures
from .checkpoints.file_server import FileServer
from .checkpoints.interval import FailureRate
from .checkpoints.ledger import Ledgers
from .checkpoints.resumption import Resumption
from .checkpoints.room import Room
from .checkpoints.rounds import Rounds
from .checkpoints.routes import CheckpointRoutes
from .checkpoints.slurm_placements import Placement, Placements
from .checkpoints.slurm_rescues import Reboot, Rescues
from .checkpoints.slurm_routes import SlurmRoutes
from .checkpoints.stages import Stages
from .checkpoints.views import CheckpointViews
from .checkpoints.witnesses import Witnesses
from .clock import Clock, SystemClock
from .config import Config
from .events.log import Events
from .events.routes import EventRoutes
from .history.checkpoint_log import CheckpointLog
from .history.measurements import Measurements
from .history.readings import Readings
from .history.recorder import Recorder
from .history.retention import Retention
from .history.routes import HistoryRoutes
from .history.tallies import Tallies
from .history.use import Use
from .jobs.archive import Archive
from .jobs.attempts import Attempts
from .jobs.budgets import Budgets
from .jobs.cancellations import Cancellations
from .jobs.dependencies import Dependencies
from .jobs.holds import Holds
from .jobs.ids import JobIds
from .jobs.job_calls import JobCallRoutes
from .jobs.orders import AttemptOrders
from .jobs.outcomes import Outcomes
from .jobs.output import Outputs
from .jobs.output_routes import OutputRoutes
from .jobs.queue import Queue
from .jobs.restoration import Restoration
from .jobs.routes import JobRoutes
from .jobs.scheduler import Reservation, Scheduler
from .jobs.submissions import Submissions
from .jobs.table import Jobs
from .jobs.usage import Usage
from .jobs.views import JobViews
from .nodes.agent_routes import AgentRoutes
from .nodes.clearing import Clearing
from .nodes.enrolment import Enrolments
from .nodes.enrolment_routes import EnrolmentRoutes
from .nodes.liveness import Liveness
from .nodes.maintenance import Maintenance
from .nodes.peers import Peers
from .nodes.probe_routes import ProbeRoutes
from .nodes.probes import Probes
from .nodes.routes import NodeRoutes
from .nodes.storm import Storm
from .nodes.table import Nodes
from .nodes.tails import Tails
from .notify.job_mail import JobMail
from .notify.outbox import Outbox
from .notify.sender import Sender
from .openapi import DescriptionRoutes
from .repairs.brakes import Brakes
from .repairs.logbook import Logbook
from .repairs.remediation import Remediation
from .repairs.routes import RepairRoutes
from .results.depot import Depot
from .results.routes import ResultRoutes
from .results.staging import Staging
from .store.store import Store
from .web.attention import Attention
from .web.metrics import MetricRoutes
from .web.routes import PageRoutes

TICK = 0.5
TURN = 0.05
"""How long `settle` may hold the event loop. What is left waits for the next turn."""


class App:
    """Each part is built from those above it. All of it is used from the event loop only."""

    def __init__(self, config: Config, store: Store, system: SystemClock) -> None:
        self.store = store
        self.clock = clock = Clock(system, store)
        outbox = Outbox(config.notify, store, clock)
        self.events = events = Events(store, clock, outbox)
        self.sender = Sender(clock, events, outbox)
        self.credentials = credentials = Credentials(store, clock)
        tokens = Tokens(store, clock)
        browsers = Browsers(clock, tokens)
        self.authenticator = Authenticator(credentials, tokens, browsers)

        # The tables.
        self.nodes = nodes = Nodes(store, clock, events, credentials)
        archive, ids = Archive(store), JobIds(store, config.files_dir)
        self.budgets = budgets = Budgets(config, store, store.room)
        outputs = Outputs(store, events, budgets)
        self.jobs = jobs = Jobs(config, archive, nodes)
        self.ledgers = ledgers = Ledgers(store, jobs)
        logbook = Logbook(store, clock.now())
        depot = Depot(config.transfers, Path(config.files_dir, "transfers"), store, clock)
        tallies = Tallies(store, clock)
        log = CheckpointLog(store, tallies)
        use = Use(store, clock, tallies, log)
        self.recorder = recorder = Recorder(store, clock, nodes, Readings(store), tallies, use)
        self.measurements = Measurements(store, recorder)
        self.retention = Retention(
            config, clock, events, jobs, budgets, outputs, ledgers, depot, logbook, recorder, log
        )

        # Nodes.
        self.liveness = liveness = Liveness(config.heartbeat, clock, nodes, jobs)
        self.storm = storm = Storm(config.heartbeat, store, clock, events, nodes)
        self.clearing = clearing = Clearing(store, nodes)
        self.probes = probes = Probes(store, events, nodes)
        self.maintenance = maintenance = Maintenance(clock, nodes)
        self.peers = Peers(store, events)
        self.enrolments = Enrolments(store, clock, events, credentials, nodes, jobs)

        # What an attempt's beginning and end call.
        self.file_server = files = FileServer(nodes, jobs, ledgers)
        self.cleanup = Cleanup(clock, jobs, ledgers, files)
        self.room = room = Room(clock, events, jobs, ledgers, files, self.cleanup, store.saved("storage alerts", int))
        resumption = Resumption(config.checkpoints, clock, events, nodes, ledgers, files, room)
        staging, mail = Staging(depot), JobMail(archive, events, outbox)
        usage = Usage(store, clock)
        scheduler = Scheduler(store.saved("turns", int), store.saved("reservations", Reservation), usage.of)
        restoration = Restoration(store, clock, events, nodes, jobs, ids, ledgers)
        outcomes = Outcomes(clock, events, jobs, scheduler, resumption, staging, mail, recorder)
        self.attempts = attempts = Attempts(clock, events, nodes, storm, jobs, restoration, outcomes, resumption, mail)

        # What begins and ends attempts.
        failure_rate = FailureRate(store, clock, tallies)
        rounds = Rounds(config.checkpoints, clock, events, nodes, attempts, ledgers, files, log, mail, failure_rate)
        self.stages = Stages(clock, events, nodes, storm, jobs, attempts, ledgers, files, resumption, room, rounds, log)
        self.departures = Departures(clock, maintenance, jobs, ledgers, rounds)
        dependencies, holds = Dependencies(jobs), Holds(clock, jobs, ledgers)
        self.queue = queue = Queue(
            clock, jobs, scheduler, usage, dependencies, holds, restoration, outcomes, attempts, resumption, rounds
        )
        self.orders = orders = AttemptOrders(events, nodes, jobs, scheduler, restoration, attempts, resumption)
        admission = CheckpointAdmission(config.checkpoints, nodes, jobs, scheduler, ledgers, files)
        submissions = Submissions(config, clock, nodes, jobs, ids, budgets, scheduler, admission, staging, mail)
        brakes = Brakes(config.repairs, store, events, nodes, storm)
        runner = store.saved("runner", str)
        remediation = Remediation(
            config.repairs, clock, events, nodes, storm, clearing, jobs, attempts, logbook, brakes, runner
        )
        self.remediation = remediation
        witnesses, placed = Witnesses(clock, nodes), store.saved("slurm_placements", Placement)
        placements = Placements(clock, nodes, jobs, ledgers, resumption, attempts, placed)
        caused = store.saved("slurm_downs", float), store.saved("slurm_reboots", Reboot)
        self.rescues = rescues = Rescues(
            clock, events, nodes, liveness, storm, jobs, logbook, resumption, attempts, witnesses, placed, *caused
        )

        # The API and the pages.
        self._certificate_ends, self._next_warning = certificate.expiry(config.certificate), 0.0
        attention = Attention(
            config.heartbeat, self._certificate_ends, clock, nodes, storm, jobs, files, remediation, recorder
        )
        views = CheckpointViews(clock, nodes, jobs, ledgers, files, resumption)
        tails = Tails(nodes)
        self.cancellations = Cancellations(jobs, attempts, store.saved("cancelled_arrays", str))
        job_views = JobViews(archive, queue, views)
        job_routes = JobRoutes(events, jobs, submissions, attempts, self.cancellations, self.departures, job_views)
        shown = (
            NodeRoutes(clock, events, nodes, liveness, clearing, self.peers, jobs, scheduler, attempts, recorder),
            job_routes,
            OutputRoutes(clock, events, jobs, outputs),
            RepairRoutes(clock, events, nodes, logbook, brakes, remediation),
            HistoryRoutes(config, store, clock, nodes, jobs, self.measurements, recorder),
        )
        self.routes = [
            *shown,
            tails,
            AccessRoutes(clock, credentials, tokens, browsers),
            AgentRoutes(
                events,
                nodes,
                liveness,
                clearing,
                probes,
                maintenance,
                jobs,
                outputs,
                attempts,
                orders,
                files,
                recorder,
                witnesses,
                tails,
                rescues,
            ),
            CheckpointRoutes(
                config.checkpoints, clock, nodes, jobs, ledgers, files, self.cleanup, resumption, rounds, views
            ),
            DescriptionRoutes(),
            EnrolmentRoutes(clock, self.enrolments),
            EventRoutes(events, outbox),
            JobCallRoutes(jobs, submissions, attempts, job_routes),
            MetricRoutes(clock, events, archive, scheduler, outcomes, logbook, recorder, log, attention),
            PageRoutes(clock, events, nodes, scheduler, remediation, recorder, log, attention, tails, *shown),
            ProbeRoutes(events, nodes, probes),
            ResultRoutes(events, jobs, restoration, depot),
            SlurmRoutes(
                nodes,
                jobs,
                submissions,
                queue,
                attempts,
                ledgers,
                files,
                resumption,
                rounds,
                views,
                witnesses,
                placements,
                rescues,
                store.saved("slurm_nodes", str),
            ),
        ]
        self.settle(math.inf)
        store.before_commit = self.settle

    def settle(self, patience: float = TURN) -> None:
        """Follow all changes, and those that this makes, and then start what can start."""
        nodes, jobs, ledgers, until = self.nodes, self.jobs, self.ledgers, self.clock.now() + patience
        nodes.follow_grants()
        while True:
            self._follow_nodes()
            while ledgers.changed:
                number, _ = ledgers.changed.popitem(last=False)
                if number in jobs.checkpointed:
                    self.stages.follow(jobs.checkpointed[number])
                self.cleanup.follow(number)
                self.room.follow(number)
                self.file_server.follow(number)
            if not jobs.changed:
                self.queue.schedule()
            if not jobs.changed:
                break
            if self.clock.now() > until:
                self.clock.system.later(0, self.store.plan_commit)
                break
            for _ in range(min(len(jobs.changed), 200)):
                job, _ = jobs.changed.popitem(last=False)
                self.cancellations.follow(job)
                self.budgets.follow(job)
                self.attempts.follow(job)
                self.queue.follow(job)
                if job.id in jobs.checkpointed:
                    ledgers.touch(job.id)
        self.clock.save()

    def tick(self) -> None:
        """Take the steps that depend on time alone. It is due every TICK seconds."""
        self.credentials.refresh()
        self.nodes.follow_grants()
        self.maintenance.tick()
        self.liveness.tick(TICK)
        # The storm must be known before anything is done about the jobs of its first node.
        self._follow_nodes()
        self.storm.weigh()
        for part in (
            self.attempts,
            self.orders,
            self.queue,
            self.departures,
            self.rescues,
            self.stages,
            self.cleanup,
            self.room,
            self.remediation,
            self.recorder,
            self.peers,
        ):
            part.tick()
        self.enrolments.forget_vanished()
        if self.clock.now() >= self._next_warning:
            self._next_warning = self.clock.now() + 86400
            if warning := certificate.warning(self._certificate_ends, self.clock.date()):
                self.events.add("alert", warning)
        self.store.plan_commit()

    def _follow_nodes(self) -> None:
        while changed := list(self.nodes.changed):
            self.nodes.changed.clear()
            for node in changed:
                self.maintenance.follow(node)
                for part in (self.liveness, self.storm, self.clearing, self.remediation, self.recorder, self.peers):
                    part.follow(node)
                self.rescues.follow(node)
                self.file_server.follow_node(node)
                self.queue.follow_node(node)
                if node.record.silent or not node.duties:
                    self.jobs.touch(self.jobs.on(node.name))
                if not node.duties:
                    self.probes.forget(node)
                    self.measurements.forget(node)
        self.maintenance.announce()
