// Sampling from Rust, through the declarations that bindgen makes of logitkit.h. They keep its
// constants, and its comments as documentation. A crate would do the same from its build.rs.
//
//   include=$(pkg-config --variable=includedir logitkit)
//   bindgen $include/logitkit/logitkit.h -o logitkit.rs --with-derive-default \
//       --no-prepend-enum-name --allowlist-function 'lk_.*' --allowlist-var 'LK_.*' -- -I$include
//   rustc --edition 2021 sample.rs $(pkg-config --libs logitkit) && ./sample
#[allow(dead_code, non_camel_case_types, non_upper_case_globals)]
mod logitkit;

use logitkit::*;
use std::{ffi::CStr, ptr};

fn check(status: lk_status) -> Result<(), String> {
    match status {
        LK_OK => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(lk_status_string(status)) }
            .to_string_lossy()
            .into()),
    }
}

struct Sampler(*mut lk_sampler);

impl Drop for Sampler {
    fn drop(&mut self) {
        unsafe { lk_sampler_destroy(self.0) }
    }
}

fn main() -> Result<(), String> {
    let logits = [2.0f32, 1.4, 0.9, 0.3, -0.5]; // from your model
    assert!(logits.len() <= LK_MAX_VOCAB as usize);
    let row = lk_row {
        logits: logits.as_ptr().cast(),
        count: logits.len() as _,
        ..Default::default()
    };

    let mut sampler = Sampler(ptr::null_mut());
    check(unsafe { lk_sampler_create(row.count, 42, &mut sampler.0) })?;
    check(unsafe { lk_sampler_set(sampler.0, LK_TOP_P, 0.9) })?;
    check(unsafe { lk_sampler_set(sampler.0, LK_REPETITION_PENALTY, 1.2) })?;

    for _ in 0..8 {
        let mut token = 0;
        check(unsafe { lk_sample(sampler.0, &row, ptr::null_mut(), &mut token) })?;
        check(unsafe { lk_sampler_accept(sampler.0, token) })?;
        println!("{token}");
    }
    Ok(())
}
