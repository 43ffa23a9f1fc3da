from app.command.cli import cli

if __name__ == "__main__":
    cli(prog_name="matchprior")
