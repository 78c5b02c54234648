"""Pictures of fields on meshes."""
