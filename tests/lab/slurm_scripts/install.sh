# install.sh HOST FIRST_ID: Slurm beside our queue, each unaware of the other, and mail that leaves its subjects in a file.
set -e
mkdir -p /etc/slurm /etc/munge
cat > /etc/slurm/slurm.conf <<END
ClusterName=lab
SlurmctldHost=head
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
MailProg=/usr/local/bin/note-subject
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,default_queue_depth=1000
# A requeued job waits this long.
AuthInfo=cred_expire=30
MessageTimeout=30
FirstJobId=$2
MinJobAge=3600
Licenses=tool:1
GresTypes=gpu
NodeName=n1 CPUs=4 RealMemory=4000 Gres=gpu:2 Features=a
NodeName=n[2-3] CPUs=4 RealMemory=4000 Gres=gpu:2 Features=b
PartitionName=a Nodes=n[1-3] Default=YES
PartitionName=b Nodes=n[2-3]
END
echo CgroupPlugin=disabled > /etc/slurm/cgroup.conf
echo 'Name=gpu File=/dev/made-up-gpu[0-1]' > /etc/slurm/gres.conf
mknod /dev/made-up-gpu0 c 1 3
mknod /dev/made-up-gpu1 c 1 5

daemon=slurmd
if [ "$1" = head ]; then
    daemon=slurmctld
    install --mode=666 /dev/null /home/alice/mail-slurm
    install --mode=666 /dev/null /home/alice/mail-queue
    chmod a+x /home/alice
    printf '#!/bin/sh\necho "$2" >> /home/alice/mail-slurm\n' | install --mode=755 /dev/stdin /usr/local/bin/note-subject
    cat > /usr/local/bin/take-mail <<'END'
import socketserver
class Mail(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 here\r\n")
        body = False
        for line in self.rfile:
            if line.startswith(b"Subject:"):
                with open("/home/alice/mail-queue", "ab") as subjects:
                    subjects.write(line.strip() + b"\n")
            if not body or line == b".\r\n":
                body = line.upper().startswith(b"DATA")
                self.wfile.write(b"354 go on\r\n" if body else b"221 bye\r\n" if line[:4] == b"QUIT" else b"250 ok\r\n")
socketserver.ThreadingTCPServer(("127.0.0.1", 2525), Mail).serve_forever()
END
    systemd-run python3 /usr/local/bin/take-mail
fi

# The daemons start only once the host has the common key.
printf '#!/bin/sh\nexit 101\n' | install --mode=755 /dev/stdin /usr/sbin/policy-rc.d
DEBIAN_FRONTEND=noninteractive apt-get install --yes slurm-client $daemon
rm /usr/sbin/policy-rc.d
echo 'the key of a lab that has no route out' > /etc/munge/munge.key
systemctl start munge $daemon
