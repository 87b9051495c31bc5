//! One command on many machines, with each line marked by its machine.

use kedger_cluster::{Error, Selection, SshSession, Streams};
use kedger_engine::Failure;
use tokio::io::{AsyncBufReadExt, BufReader, DuplexStream, duplex, empty};

use crate::context::Context;
use crate::output::{print, printable};

const BUFFER: usize = 64 << 10;

/// It fails, after all have ended, if the command has failed anywhere.
pub async fn run(
    context: &Context,
    name: &str,
    selection: &Selection,
    command: &[String],
) -> Result<(), Error> {
    let one = async |machine: &str, session: Result<SshSession, Failure>| {
        let session = session?;
        let ((mut stdout, printed), (mut stderr, said)) = (duplex(BUFFER), duplex(BUFFER));
        let running = async move {
            let streams = Streams {
                stdin: &mut empty(),
                stdout: &mut stdout,
                stderr: &mut stderr,
                terminal: None,
            };
            session.run(command, streams).await
        };
        let (status, printed, _) = tokio::join!(
            running,
            each_line(printed, |line| print(&format!(
                "{machine}: {}\n",
                printable(line)
            ))),
            each_line(said, |line| {
                context.console.say(format!("{machine}: {line}"));
                Ok(())
            }),
        );
        match printed.and(status)? {
            0 => Ok(()),
            status => Err(Failure::permanent(format!(
                "the command ended with status {status} on {machine}"
            ))
            .about(machine)),
        }
    };
    let outcomes = context.kedger()?.on_machines(name, selection, one).await?;
    match Vec::from_iter(outcomes.into_iter().filter_map(Result::err)) {
        none if none.is_empty() => Ok(()),
        failures => Err(Error::Failed(failures)),
    }
}

async fn each_line(
    stream: DuplexStream,
    show: impl Fn(&str) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut lines = BufReader::new(stream).split(b'\n');
    while let Some(line) = lines.next_segment().await.map_err(Failure::permanent)? {
        show(&String::from_utf8_lossy(&line))?;
    }
    Ok(())
}
