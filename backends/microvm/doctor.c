/* The doctor's check: runs a command in the prepared guest, and says whether that is on KVM. */
#include "backends/microvm/internal.h"

void microvm_check(struct doctor *doctor)
{
    const struct result *result = &doctor->result;
    struct vm_status status;
    if (vm_status(doctor->arena, &status, &doctor->result.error) && !status.prepared) {
        doctor_note(doctor, "microvm", HEALTH_OK, "not in use; `bx vm prepare` makes its guest",
                    NULL);
        return;
    }
    doctor_try(doctor, "none", "sandbox.backend=microvm",
               "[ $BX_SANDBOX = microvm ] && [ $(id -u) != 0 ]");
    if (result->status == STATUS_ERROR)
        doctor_note(doctor, "microvm", HEALTH_WARN, result->error.message,
                    strstr(result->error.remedy, "bx doctor") ? "run `bx vm prepare`"
                                                              : result->error.remedy);
    else if (doctor_succeeded(doctor) && status.record.why_not_kvm)
        doctor_note(
            doctor, "microvm", HEALTH_WARN,
            text_format(doctor->arena, "runs on software emulation: %s", status.record.why_not_kvm),
            "make KVM available, then run `bx vm prepare`");
    else
        doctor_judge(doctor, "microvm", doctor_succeeded(doctor), "runs untrusted code on KVM");
}
