//! `skillgate backup` and `skillgate restore`.

use std::{
    io::{self, BufWriter, IsTerminal},
    process::ExitCode,
};

use skillgate_policy::backup::{Stores, Tally};

use super::{Outcome, Result, serve};

#[derive(clap::Args)]
#[command(
    after_help = "The backup goes to standard output, and a restore reads standard input.\nIt takes the flags and variables of `serve`, so run it where the policy service runs.",
    mut_arg("service", |arg| arg.hide(true))
)]
pub struct Args {
    #[command(flatten)]
    serve: serve::Args,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// Leave Redis as it is
    #[arg(long)]
    only_archive: bool,
    #[command(flatten)]
    stores: Args,
}

pub fn run(args: Args) -> Outcome {
    if io::stdout().is_terminal() {
        return Err(
            "a backup is not text; send it to a file, and allocate no terminal for it".into(),
        );
    }
    super::runtime()?.block_on(async {
        let saved = args
            .connect()
            .await?
            .back_up(BufWriter::new(io::stdout()))
            .await?;
        Ok(report("saved", &saved))
    })
}

pub fn restore(args: RestoreArgs) -> Outcome {
    if io::stdin().is_terminal() {
        return Err("give the backup on standard input, and allocate no terminal for it".into());
    }
    super::runtime()?.block_on(async {
        let stores = args.stores.connect().await?;
        let loaded = stores.restore(io::stdin(), args.only_archive).await?;
        Ok(report("restored", &loaded))
    })
}

impl Args {
    async fn connect(mut self) -> Result<Stores> {
        self.serve.service = Some(serve::Service::Policy);
        let config = self.serve.into_config()?;
        let redis = serve::store::redis(&config)?.ok_or(
            "name the services' Redis with --redis, SKILLGATE_REDIS or --config. For the embedded \
             store, use `sqlite3 skillgate.db \".backup copy.db\"`",
        )?;
        redis.greet().await?;
        let archive = config.decision_log.archive.as_ref();
        Ok(Stores::new(redis, archive.map(|url| url.expose()))?)
    }
}

/// On standard error, since standard output may be the backup.
fn report(verb: &str, tally: &Tally) -> ExitCode {
    let line = |count: Option<u64>, things, store| match count {
        Some(count) => anstream::eprintln!("{store}: {verb} {count} {things}"),
        None => anstream::eprintln!("{store}: not {verb}"),
    };
    line(tally.keys, "keys", "Redis");
    line(tally.records, "records", "the archive");
    ExitCode::SUCCESS
}
