"""Cinder's back end."""

from typing import Any

from cinder.volume import driver


class PaperVolumes(driver.VolumeDriver):
    """Storage without limit that holds nothing. Cinder's database is all there is of a volume."""

    def succeed(self, *arguments: Any, **options: Any) -> None:
        pass

    check_for_setup_error = succeed
    create_volume = create_cloned_volume = create_volume_from_snapshot = succeed
    extend_volume = delete_volume = succeed
    create_snapshot = delete_snapshot = succeed
    create_export = ensure_export = remove_export = terminate_connection = succeed

    def clone_image(self, *arguments: Any, **options: Any) -> tuple[None, bool]:
        # Otherwise Cinder attaches the volume to this host, to copy the image.
        return None, True

    def initialize_connection(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        return {"driver_volume_type": "iscsi", "data": {"access_mode": "rw"}}

    def _update_volume_stats(self) -> None:
        self._stats = {
            "volume_backend_name": "simulated",
            "vendor_name": "kedger-sim",
            "driver_version": "1",
            "storage_protocol": "iSCSI",
            "total_capacity_gb": "infinite",
            "free_capacity_gb": "infinite",
            "reserved_percentage": 0,
        }
