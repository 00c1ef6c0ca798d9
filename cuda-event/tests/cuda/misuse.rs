//! Each misuse has its own kind, and a message with the cure.

use crate::*;

#[test]
fn flags_are_checked() -> Outcome {
    let gpu = gpu();
    let create = |bits| Event::with_flags(&gpu.ctx, EventFlags::from_bits_retain(bits));
    for bits in [0, 1, 2, 3, 6, 7] {
        create(bits)?;
    }
    for bits in [4, 5] {
        assert_fails(create(bits), ErrorKind::TimedInterprocess, "add DISABLE_TIMING");
    }
    for bits in [8, 12, u32::MAX] {
        assert_fails(create(bits), ErrorKind::UnknownFlags, "constants of EventFlags");
    }
    Ok(())
}

#[test]
fn a_missing_device_is_named() {
    for device in [1000, 1 << 32, usize::MAX] {
        assert_fails(
            Context::primary(device),
            ErrorKind::NoSuchDevice,
            &format!("no device {device}"),
        );
    }
}

#[test]
fn hidden_devices_are_explained() -> Outcome {
    isolated(&[("CUDA_VISIBLE_DEVICES", "")], || {
        assert_fails(Context::current(), ErrorKind::NoSuchDevice, "CUDA_VISIBLE_DEVICES");
        Ok(())
    })
}

#[test]
fn each_cause_of_no_elapsed_time_is_told_apart() -> Outcome {
    let gpu = gpu();
    let (start, end) = (Event::new(&gpu.ctx)?, Event::new(&gpu.ctx)?);
    let untimed = Event::with_flags(&gpu.ctx, EventFlags::DISABLE_TIMING)?;
    start.record(&gpu.a)?;
    untimed.record(&gpu.a)?;
    untimed.synchronize()?;
    for (x, y, kind, cure) in [
        (&start, &end, ErrorKind::Unrecorded, "record both"),
        (&start, &untimed, ErrorKind::Untimed, "without DISABLE_TIMING"),
    ] {
        assert_fails(x.elapsed_since(y), kind, cure);
        assert_fails(y.elapsed_since(x), kind, cure);
    }
    let (first, gate) = (gpu.a.mark_timed()?, gpu.a.hold(LONG)?);
    gpu.kernels.spin(&gpu.a, SHORT)?;
    end.record(&gpu.a)?;
    let second = gpu.a.mark_timed()?;
    assert_fails(end.elapsed_since(&start), ErrorKind::NotFinished, "wait for it");
    assert_fails(second.elapsed_since(&first), ErrorKind::NotFinished, "wait for it");
    gate.open()?;
    second.wait()?;
    assert_fails(start.elapsed_since(&end), ErrorKind::Swapped, "end.elapsed_since(&start)");
    assert_fails(first.elapsed_since(&second), ErrorKind::Swapped, "signed");
    Ok(())
}

#[test]
fn an_error_names_the_call_and_keeps_the_code() {
    let error = check_driver("cuThing", sys::CUresult::CUDA_ERROR_LAUNCH_FAILED).unwrap_err();
    assert_eq!((error.call(), error.code()), ("cuThing", Some(ErrorCode::Driver(719))));
    assert!(error.to_string().starts_with("cuThing failed with CUDA_ERROR_LAUNCH_FAILED (719): "));
    assert_fails(
        check_driver("cuThing", sys::cudaError_enum(12345)),
        ErrorKind::Other,
        "code 12345",
    );
    for (code, kind) in [
        (sys::cudaError_t::cudaErrorIllegalAddress, ErrorKind::DeviceFault),
        (sys::cudaError_t::cudaErrorInsufficientDriver, ErrorKind::DriverTooOld),
        (sys::cudaError_t::cudaErrorMemoryAllocation, ErrorKind::OutOfMemory),
        (sys::cudaError_t::cudaErrorNoDevice, ErrorKind::NoSuchDevice),
    ] {
        assert_fails(check_runtime("cudaThing", code), kind, code.name().unwrap());
    }
}

#[test]
fn a_null_context_is_refused() {
    // SAFETY: null is refused before any use.
    assert_fails(
        unsafe { Context::from_raw(std::ptr::null_mut()) },
        ErrorKind::InvalidArgument,
        "null",
    );
}

#[test]
fn every_code_that_the_header_calls_fatal_is_a_device_fault() {
    for code in [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911] {
        let (driver, runtime) = (sys::cudaError_enum(code), sys::cudaError(code));
        assert_fails(check_driver("cuThing", driver), ErrorKind::DeviceFault, "restart");
        assert_fails(check_runtime("cudaThing", runtime), ErrorKind::DeviceFault, "restart");
    }
}

#[test]
fn the_codes_of_newer_toolkits_have_kinds_and_names() {
    for (code, kind, name) in [
        (227, ErrorKind::DriverTooOld, "LoaderVersion"),
        (917, ErrorKind::WrongContext, "StreamDetached"),
        (918, ErrorKind::Capturing, "GraphRecaptureFailure"),
        (919, ErrorKind::NoDriver, "FabricNotReady"),
        (10, ErrorKind::Unsupported, "VersionTranslation"),
    ] {
        assert_fails(check_runtime("cudaThing", sys::cudaError(code)), kind, name);
    }
    for (code, kind, name) in [
        (47, ErrorKind::OutOfMemory, "MULTICAST_RESOURCE_FULL"),
        (917, ErrorKind::WrongContext, "STREAM_DETACHED"),
    ] {
        assert_fails(check_driver("cuThing", sys::cudaError_enum(code)), kind, name);
    }
}
