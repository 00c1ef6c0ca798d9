//! Checks that there is a real CUDA device, and says what is wrong if there is not.

use std::process::ExitCode;

fn main() -> ExitCode {
    match cuda_event::Context::primary(0).and_then(|_| support::device_name()) {
        Ok(_) if support::is_simulated() => {
            eprintln!("this is the simulated driver; take it off LD_LIBRARY_PATH")
        }
        Ok(name) => {
            println!("CUDA device 0 is {name}");
            return ExitCode::SUCCESS;
        }
        Err(error) => eprintln!("there is no usable GPU: {error}"),
    }
    ExitCode::FAILURE
}
